from streamperf.query.job_detail import JobDetail as JobRuns
from streamperf.query.job_detail import Workunit
from streamperf.query.job_detail import detail_of_job as runs_of_job
from streamperf.query.job_detail import detail_of_sealed as runs_of_sealed

__all__ = ["JobRuns", "Workunit", "runs_of_job", "runs_of_sealed"]
