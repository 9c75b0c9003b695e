"""The web app: routes, templates and static files. The logic behind the routes is in `reidkit.web.services`."""
