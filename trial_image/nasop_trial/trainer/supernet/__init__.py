"""Training for a one-shot search: supernets, their controllers and their sub-networks."""

from nasop_trial.trainer.supernet.elastic import ElasticSupernet
from nasop_trial.trainer.supernet.one_shot import Subnet, Supernet

__all__ = ["ElasticSupernet", "Subnet", "Supernet"]
