"""One broker with a listener for each security protocol, a certificate authority, and ACLs."""

import subprocess
import uuid

from aiokafka.conn import create_conn
from aiokafka.protocol.admin import CreateAclsRequest

from streamperf.local.broker import LocalKafka
from streamperf.local.ports import LOOPBACK, free_port
from streamperf.settings import Settings

PASSWORD = "correct-horse-9f2c"
KEY_PASSWORD = "battery-staple-71ab"
ROLES = ("worker", "sink", "publisher", "importer", "collector", "slurm", "reader", "stranger", "onlooker")
PROTOCOLS = {
    "SSL": "SSL",
    "MUTUAL": "SSL",
    "SASL_PLAINTEXT": "SASL_PLAINTEXT",
    "SASL_SSL": "SASL_SSL",
    "ASTRAY": "PLAINTEXT",
}

# Kafka's wire codes.
RESOURCES = {"topic": 2, "group": 3, "transactional-id": 5}
OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Delete": 6, "Describe": 8, "DescribeConfigs": 10}
LITERAL, PREFIXED, ALLOW = 3, 4, 3


class SecuredKafka(LocalKafka):
    """`admin` and the certificate `client` may do anything. The users in ROLES may do what is granted."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {listener: free_port() for listener in PROTOCOLS}
        self._make_certificates()
        plain = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        protocols = PROTOCOLS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        port = free_port()
        advertised = self.ports | {"PLAINTEXT": port, "ASTRAY": free_port()}
        properties = {
            "advertised.listeners": ",".join(f"{name}://{LOOPBACK}:{n}" for name, n in advertised.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "broker.both",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": f'{plain} user_admin="{PASSWORD}";',
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{plain} user_admin="{PASSWORD}";',
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin;User:CN=client",
        }
        users = [("SCRAM-SHA-256", "admin"), *(("SCRAM-SHA-512", user) for user in ("admin", *ROLES))]
        super().__init__(
            folder / "kafka",
            port,
            properties,
            listeners=self.ports,
            scram=[f"{mechanism}=[name={user},password={PASSWORD}]" for mechanism, user in users],
        )

    def settings(self, listener, **changes):
        """Settings that work on this listener, but for `changes`. Files are named within the folder."""
        values = {
            "broker": f"{LOOPBACK}:{self.ports.get(listener, self.port)}",
            "cluster": f"test-{uuid.uuid4().hex[:10]}",
            "partitions": 2,
            "connect_timeout": 30.0,
            "security_protocol": PROTOCOLS.get(listener, "PLAINTEXT"),
            "sasl_username": "admin",
            "sasl_password": PASSWORD,
            "ssl_cafile": "ca.pem",
            "spool_dir": str(self.folder / "spool"),
        }
        if listener == "MUTUAL":
            values |= {
                "ssl_certfile": "client.pem",
                "ssl_keyfile": "client.key",
                "ssl_key_password": KEY_PASSWORD,
            }
        values |= changes
        return Settings(
            **{k: str(self.folder / v) if k.endswith("file") and v else v for k, v in values.items()}
        )

    async def grant(self, user, operation, resource, name):
        """A name that ends in * is a prefix."""
        connection = await create_conn(LOOPBACK, self.port)
        pattern = PREFIXED if name.endswith("*") else LITERAL
        response = await connection.send(
            CreateAclsRequest(
                RESOURCES[resource],
                name.rstrip("*"),
                pattern,
                f"User:{user}",
                "*",
                OPERATIONS[operation],
                ALLOW,
            )
        )
        connection.close()
        assert response.creation_responses[0][0] == 0, response

    def _make_certificates(self):
        def certificate(name, *options):
            new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
            files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
            subprocess.run([*new, *files, *options], cwd=self.folder, check=True, capture_output=True)

        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        certificate("ca", "-nodes", "-addext", "keyUsage=keyCertSign")
        certificate("stranger", "-nodes")
        certificate("broker", "-nodes", *signed, "-addext", f"subjectAltName=IP:{LOOPBACK}")
        certificate("client", "-passout", f"pass:{KEY_PASSWORD}", *signed)
        both = [(self.folder / name).read_text() for name in ("broker.key", "broker.pem")]
        (self.folder / "broker.both").write_text("".join(both))
