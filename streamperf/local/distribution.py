"""Finding Java and Kafka's jars."""

import fcntl
import hashlib
import logging
import os
import shutil
import subprocess
from pathlib import Path

import platformdirs

from streamperf.errors import StreamperfError
from streamperf.local.child import Child

log = logging.getLogger(__name__)

POM = Path(__file__).with_name("pom.xml")
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"

INSTALL_JAVA = """It takes Java 17 or newer, and Maven to fetch Kafka once. None of these needs root:
  - `module avail java` and `module avail maven`, then `module load` them
  - `conda install -c conda-forge openjdk maven`, or the same with micromamba
  - unpack a JRE from adoptium.net and Kafka 4 from kafka.apache.org, and set JAVA_HOME and KAFKA_HOME
With root: `apt install default-jre-headless maven`."""


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    if java := shutil.which("java", path=str(Path(home, "bin")) if home else None):
        return java
    where = f"in JAVA_HOME ({home})" if home else "on the PATH"
    raise StreamperfError(f"the local Kafka needs Java, and there is none {where}. {INSTALL_JAVA}")


def find_jars() -> Path:
    """The folder of Kafka's jars: that of $KAFKA_HOME, or one in the user's cache that Maven fills once."""
    if home := os.environ.get("KAFKA_HOME"):
        jars = Path(home, "libs").absolute()
        if not any(jars.glob("kafka_2.*.jar")):
            raise StreamperfError(
                f"KAFKA_HOME is set, but {jars} holds no Kafka. "
                "Point it at an unpacked Apache Kafka 4, or unset it to have Maven fetch one."
            )
        return jars
    digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    jars = platformdirs.user_cache_path("streamperf") / f"kafka-{digest}"
    if not jars.exists():
        jars.parent.mkdir(parents=True, exist_ok=True)
        with (jars.parent / "kafka.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not jars.exists():
                _fetch(jars)
    return jars


def _fetch(jars: Path) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise StreamperfError(
            f"the local Kafka is not fetched yet, and there is no `mvn` on the PATH. {INSTALL_JAVA}"
        )
    log.info("Fetching Apache Kafka with Maven into %s (45 MB, once)", jars)
    staging = jars.with_suffix(".partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    shutil.copy(POM, staging)
    fetch = Child(
        [maven, "--batch-mode", "--quiet", _COPY_JARS, "-DincludeScope=runtime", "-DoutputDirectory=libs"],
        cwd=staging,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    try:
        output, _ = fetch.process.communicate()
        if fetch.poll():
            raise StreamperfError(
                "Maven could not fetch Kafka. Check the network and the mirror in ~/.m2/settings.xml, or point "
                "KAFKA_HOME at an unpacked Apache Kafka 4. Maven said:\n" + "\n".join(output.splitlines()[:3])
            )
        (staging / "libs").rename(jars)
    finally:
        fetch.kill()
        shutil.rmtree(staging)
