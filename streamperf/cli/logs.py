"""The log of a long-running role."""


def start_log(role: str) -> None:
    import logging

    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s {role}: %(message)s")
    # A role says once what the Kafka client would say at every retry.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
