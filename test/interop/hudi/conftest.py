import functools
import os
from pathlib import Path

import pytest
import servers

import writer

pytest.register_assert_rewrite("harness", "pages", "sql_checks", "command")

# No test may find real credentials, or look for them on the network.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    session = writer.start_spark(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


@pytest.fixture(scope="session")
def story(request, tmp_path_factory):
    """Returns a story's stages by name. With HUDI_TABLES set to a folder, they are kept there for the next run."""
    import stories

    kept = os.environ.get("HUDI_TABLES")
    root = Path(kept) if kept else tmp_path_factory.mktemp("tables")

    @functools.cache
    def stages(name):
        if not (root / name / "stages.json").exists():
            stories.record(request.getfixturevalue("spark"), name, root / name)
        return stories.load(root / name)

    return stages


@pytest.fixture
def lake(tmp_path):
    from command import Hudi

    return Hudi(tmp_path, str(tmp_path / "table"), str(tmp_path / "store"))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as endpoint:
        yield endpoint
