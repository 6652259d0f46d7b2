"""The child that says what there is to evaluate."""

from farm.custom.evaluation.messages import serve
from farm.custom.evaluation.models import Models

if __name__ == "__main__":
    serve(lambda request, _: {"steps": Models(request.job.name, None, request.seed).listing()})
