"""Mirror the version that the present sources and settings give."""

from pipeline.errors import GateClosed
from pipeline.remote.address import Address
from pipeline.remote.mirror import Mirror, Mirrored
from pipeline.stages.finish import manifest_of
from pipeline.stages.project import Project
from pipeline.store.stamps import current_stamp


def mirror(project: Project) -> tuple[str, Mirrored]:
    """Return the version's id, and what was sent."""
    version = str(manifest_of(project).version)
    folder = project.workspace.versions / version

    def require_whole() -> None:
        if current_stamp(folder, version) is None:
            raise GateClosed(
                f"versions/{version} is missing or was edited. Materialize manifest first."
            )

    require_whole()
    target = Mirror(Address.parse(str(project.settings.mirror)))
    return version, target.put(folder, version, require_whole)
