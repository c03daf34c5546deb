"""The line that ends a run: how many episodes look harmful, and what to do."""

from robomill.catalog.curation import Curation
from robomill.catalog.verdict import Verdict
from robomill.core.findings import counted
from robomill.report.spelling import spelled


def advice_on(curation: Curation, verdict: Verdict) -> str:
    def given(how: str) -> str:
        return f"`{spelled({'curate': how})}`" if verdict.has_paths else f"`curate: {how}`"

    harmful, unjudged, mode = curation.harmful, curation.unjudged, verdict.settings.curate
    episodes, said = counted(curation.episodes, "episode"), []
    if curation.corrected:
        said.append(f"Corrected {counted(curation.corrected, 'episode')}.")
    if harmful:
        found = f"{harmful:,} of {episodes} look{'s' * (harmful == 1)} harmful to training"
        said.append(found + f"; left out {curation.left_out:,}" * bool(mode) + ".")
        if not mode:
            said.append(f"Leave {'them' if harmful > 1 else 'it'} out with {given('drop')}.")
        elif harmful > curation.left_out:
            said.append(f"The edits file keeps {harmful - curation.left_out:,}.")
        if curation.correctable and mode != "fix":
            said.append(f"{given('fix')} would correct {curation.correctable:,}.")
    elif unjudged == curation.episodes and not said:
        return "Too few episodes of each task, or no state, so episodes were not compared."
    else:
        said.append(f"None of the {episodes} looks harmful to training.")
    if unjudged:
        said.append(f"For {unjudged:,}, there are too few others of their task to compare with.")
    return " ".join(said)
