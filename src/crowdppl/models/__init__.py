"""The zoo, and the base classes for a model of your own.

A model's line here puts it in the catalogue.
"""

from crowdppl.inference.conjugate import Tables as Tables
from crowdppl.models.base import Model as Model
from crowdppl.models.conjugate import ConjugateProgram as ConjugateProgram
from crowdppl.models.multi_label.per_tag import PerTag as PerTag
from crowdppl.models.program import Program as Program

# isort: off
from crowdppl.models.single_label.majority_vote import MajorityVote as MajorityVote
from crowdppl.models.single_label.one_coin import OneCoin as OneCoin
from crowdppl.models.single_label.spammer_hammer import SpammerHammer as SpammerHammer
from crowdppl.models.single_label.two_coin import TwoCoin as TwoCoin
from crowdppl.models.single_label.kos import KOS as KOS
from crowdppl.models.single_label.dawid_skene import DawidSkene as DawidSkene
from crowdppl.models.single_label.hierarchical_dawid_skene import (
    HierarchicalDawidSkene as HierarchicalDawidSkene,
)
from crowdppl.models.single_label.mace import MACE as MACE
from crowdppl.models.single_label.glad import GLAD as GLAD
from crowdppl.models.single_label.minimax_entropy import MinimaxEntropy as MinimaxEntropy
from crowdppl.models.single_label.ebcc import EBCC as EBCC
from crowdppl.models.single_label.bwa import BWA as BWA
from crowdppl.models.single_label.item_difficulty import ItemDifficulty as ItemDifficulty
from crowdppl.models.single_label.ordinal import Ordinal as Ordinal
from crowdppl.models.single_label.correlated_workers import CorrelatedWorkers as CorrelatedWorkers
from crowdppl.models.single_label.calibrated import Calibrated as Calibrated
from crowdppl.models.multi_label.tensor_completion import TencSign as TencSign
from crowdppl.models.multi_label.tensor_completion import TencVal as TencVal
from crowdppl.models.multi_label.tensor_completion import TencEnt as TencEnt
from crowdppl.models.multi_label.set_classes import DDS as DDS
from crowdppl.models.multi_label.set_classes import PDS as PDS
from crowdppl.models.multi_label.tag_tree import NDDS as NDDS
from crowdppl.models.multi_label.mlnb import MLNB as MLNB
from crowdppl.models.multi_label.tag_mixture import TagMixture as TagMixture
from crowdppl.models.multi_label.tag_factor import TagFactor as TagFactor
from crowdppl.models.multi_label.calibrated_tags import CalibratedTags as CalibratedTags
