"""MCAP logs of ROS 2 or Foxglove protobuf messages, one episode each."""
