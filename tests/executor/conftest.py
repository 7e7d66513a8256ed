import pytest

from tests.executor.pod import Pod
from tests.harness import executor


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    if not executor.compiler():
        pytest.skip("no C compiler: install one as `cc`, or name it in CC")
    return executor.build_root(tmp_path_factory.mktemp("executor"))


@pytest.fixture
def pod(program, tmp_path):
    pod = Pod(program, tmp_path)
    pod.install()
    yield pod
    pod.close()
