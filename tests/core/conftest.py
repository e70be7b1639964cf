import pytest

from tests.core.rig import Rig


@pytest.fixture(params=["steady", "restarting"])
def rig(request):
    """Each claim must also hold when another worker takes over after every step."""
    return Rig(restarting=request.param == "restarting")
