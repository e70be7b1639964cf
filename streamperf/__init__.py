"""Live, exact performance records and accounting for HPC workloads."""
