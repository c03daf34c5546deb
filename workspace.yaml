# No working_directory: a pipeline.py or assets.py of the user's must not hide the package.
load_from:
  - python_module:
      module_name: assets.definitions
      location_name: robomill
