"""Lines of `lsb.acct` for tests."""

# Noon on 2023-11-15, UTC.
T = 1_700_049_600


def finish(
    job=7,
    submit=T,
    start=T + 10,
    end=T + 70,
    *,
    first_submit=None,
    user="ana",
    name="align",
    command="run.sh",
    asked=(),
    hosts=("n1", "n1"),
    processors=2,
    done=True,
    wait_status=0,
    info=0,
    index=0,
    request="",
    limit=600,
    ran=None,
):
    """As version 10.1 writes it."""
    head = ["JOB_FINISH", "10.1", end, job, 3101, 33554450, processors, submit, 0, 0, start, user, "normal"]
    files = ["", "", "", "login", "/home/ana", "", "%J.out", "", f"{first_submit or submit}.{job}"]
    usage = [50.5, 1.5, 2048, 0, -1, 0, 0, 300, 0, 0, 0, 8, -1, 0, 0, 0, 5, 6, -1]
    outcome = [
        64 if done else 32,
        60.0,
        name,
        command,
        *usage,
        "",
        "alpha",
        wait_status,
        processors,
        "",
        "",
        index,
    ]
    later = [
        4096,
        8192,
        "",
        "",
        "",
        "",
        0,
        "",
        info,
        "",
        -1,
        "/ana",
        "",
        "",
        "",
        -1,
        "",
        "",
        0,
        "",
        start,
        "",
        "",
        0,
        0,
    ]
    effective = [limit, 0, 2048, f"select[type == local] {request}", "", -1, "", -1, 0, "", 0, 0, ""]
    fields = [*head, *files, len(asked), *asked, len(hosts), *hosts, *outcome, *later, *effective]
    fields += [end - start if ran is None else ran, "/home/ana", 0, 1, ""]
    return " ".join(
        '"' + field.replace('"', '""') + '"' if isinstance(field, str) else str(field) for field in fields
    )
