"""Keeping the clouds' libraries away from the developer's accounts and from metadata services."""

import os

_NOWHERE = "127.0.0.1:1"
_PREFIXES = ("AWS_", "AZURE_", "GOOGLE_", "GEMINI_", "CLOUD_ML_", "ANTHROPIC_", "IDENTITY_", "MSI_")
_SWITCHES = ("BOTO_", "CLOUDSDK_", "GCE_", "NO_GCE_", "METADATA_")


def isolate(folder):
    """For the whole test process and its children, before any of those libraries is imported."""
    for name in [name for name in os.environ if name.startswith(_PREFIXES)]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="AKIADUMMY",
        AWS_SECRET_ACCESS_KEY="dummy-secret",
        AWS_ENDPOINT_URL_STS=f"http://{_NOWHERE}",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        BOTO_CONFIG=os.devnull,
        NO_GCE_CHECK="true",
        GCE_METADATA_HOST=_NOWHERE,
        GCE_METADATA_IP=_NOWHERE,
        CLOUDSDK_CONFIG=str(folder),
        METADATA_SERVER_DETECTION="none",
        AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",
        AZURE_AUTHORITY_HOST=f"https://{_NOWHERE}",
    )


def variables():
    """For a child process: those above, as a test has changed them. None before `isolate`."""
    if os.environ.get("GCE_METADATA_HOST") != _NOWHERE:
        return {}
    return {
        name: it for name, it in os.environ.items() if name.startswith((*_PREFIXES, *_SWITCHES))
    }
