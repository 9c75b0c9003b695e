"""The route that searches by description."""

from typing import Annotated

from fastapi import APIRouter, Query

from reidkit.web.api.schemas import ResponseModel
from reidkit.web.api.search import SearchResultResponse
from reidkit.web.dependencies import TrackFilterDep, WorkspaceDep
from reidkit.web.services import searching

router = APIRouter(tags=["search"])


class DescriptionSearchResponse(ResponseModel):
    notes: list[str]
    """Which words were used, and which were not."""
    results: list[SearchResultResponse]


@router.get("/describe")
def search_by_description(
    workspace: WorkspaceDep,
    track_filter: TrackFilterDep,
    text: Annotated[str, Query(description="What the person wears and carries, in English.")],
    top: Annotated[int, Query(ge=1, le=1000)] = 20,
) -> DescriptionSearchResponse:
    """The people who fit `text` best, with one track for each identity."""
    ranking = searching.search_by_description(workspace, text, track_filter, top)
    run_name = workspace.directory.resolve().name
    results = [SearchResultResponse.model_validate(result.as_dict() | {"run": run_name}) for result in ranking.results]
    return DescriptionSearchResponse(notes=ranking.notes, results=results)
