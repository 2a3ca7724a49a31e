"""Keeps tests away from the developer's accounts, data and vendors' telemetry.

This runs on import, since several clients read their settings when they are imported.
"""

import atexit
import functools
import gc
import os
import shutil
import tempfile

from botocore.loaders import JSONFileLoader
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.fixtures"]

PERSONAL_PREFIXES = (
    "AGENT_MEMORY_",
    "AGENT_SESSION_",
    "ANTHROPIC_",
    "AWS_",
    "DATABRICKS_",
    "GEMINI_",
    "GOOGLE_",
    "LANGCHAIN_",
    "LANGSMITH_",
    "MLFLOW_",
    "OPENAI_",
    "PYNAMODB_",
    "TURNLOG_",
)

scratch = tempfile.mkdtemp(prefix="turnlog-tests-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)

for name in [name for name in os.environ if name.startswith(PERSONAL_PREFIXES)]:
    del os.environ[name]

os.environ.update(
    # No real credentials, from files or from a metadata service.
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    CLOUDSDK_CONFIG=f"{scratch}/gcloud",
    DATABRICKS_CONFIG_FILE=f"{scratch}/databrickscfg",
    NO_GCE_CHECK="true",
    # No telemetry or tracing.
    AGENTBRICKS_DISABLE_TELEMETRY="1",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    MLFLOW_DISABLE_TELEMETRY="true",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    SAM_CLI_TELEMETRY="0",
    # No download: a test that wants the local model asks for it.
    TURNLOG_EMBEDDING_MODEL="none",
    # Where a default server keeps its data and first token.
    XDG_DATA_HOME=f"{scratch}/data",
)

gc.set_threshold(50_000)  # at the default, collecting garbage takes a sixth of the run

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Each new botocore session would parse its API descriptions again: half of a test's time on moto.
JSONFileLoader.load_file = staticmethod(functools.cache(JSONFileLoader().load_file))


def pytest_collection_finish():
    gc.freeze()  # or each full garbage collection would walk every framework's modules
