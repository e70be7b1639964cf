"""The writers, for a record or a few."""

from streamperf.formats.writers import accounting, gwf, swf
from streamperf.formats.writers.columns import AttemptColumns


def format_line(record):
    return accounting.as_lines(accounting.accounting_fields(AttemptColumns([record]))).decode()


def format_row(row_id, record):
    return gwf.gwf_rows(AttemptColumns([record]), row_id).decode()


def swf_text(records, cores=0):
    return b"".join(swf.swf_file(lambda: [AttemptColumns(records)], cores)).decode()
