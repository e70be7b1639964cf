"""Reports: status, qacct, job breakdowns and exports."""
