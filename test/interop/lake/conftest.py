import os

import deployment
import pytest
import servers
from pyiceberg.catalog.sql import SqlCatalog

pytest.register_assert_rewrite("harness", "pages", "sql_checks")

# No test may find real credentials, or look for them on the network.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)


@pytest.fixture
def catalog(tmp_path):
    catalog = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}/warehouse")
    catalog.create_namespace("db")
    return catalog


@pytest.fixture
def lake(tmp_path, catalog):
    from harness import Lake

    return Lake(tmp_path, "db.docs", catalog.properties["uri"], str(tmp_path / "store"))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def postgres():
    with deployment.postgres() as address:
        yield address


@pytest.fixture(scope="session")
def vending_catalog(postgres, s3):
    with deployment.vending_catalog(postgres, s3) as address:
        yield address
