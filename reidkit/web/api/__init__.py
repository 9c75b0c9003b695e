"""The JSON API. The pages' scripts use it too."""

from fastapi import APIRouter

from reidkit.web.api import cameras, decisions, descriptions, gallery, packs, people, search, visits, zones

router = APIRouter(prefix="/api")
for _module in (people, decisions, search, descriptions, visits, gallery, packs, cameras, zones):
    router.include_router(_module.router)
