from proxy.core.admin import TargetReport
from proxy.telemetry.traffic import TargetReports

__all__ = ["TargetReport", "TargetReports"]
