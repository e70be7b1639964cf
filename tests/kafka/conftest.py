import pytest

from tests.kafka.secured import SecuredKafka


@pytest.fixture(scope="package")
def secured(tmp_path_factory):
    broker = SecuredKafka(tmp_path_factory.mktemp("secured"))
    broker.start()
    yield broker
    broker.kill()
