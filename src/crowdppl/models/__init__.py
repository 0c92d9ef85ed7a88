"""The zoo, and the base classes for a model of your own.

A model's line here puts it in the catalogue.
"""

from crowdppl.inference.conjugate.updates import Tables as Tables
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
from crowdppl.models.single_label.multinomial import Multinomial as Multinomial
from crowdppl.models.single_label.class_conditional import (
    ClassConditionalDawidSkene as ClassConditionalDawidSkene,
)
from crowdppl.models.single_label.hierarchical.dawid_skene import (
    HierarchicalDawidSkene as HierarchicalDawidSkene,
)
from crowdppl.models.single_label.mace import MACE as MACE
from crowdppl.models.single_label.glad import GLAD as GLAD
from crowdppl.models.single_label.minimax_entropy import MinimaxEntropy as MinimaxEntropy
from crowdppl.models.single_label.ebcc import EBCC as EBCC
from crowdppl.models.single_label.bwa import BWA as BWA
from crowdppl.models.single_label.hierarchical.item_difficulty import (
    ItemDifficulty as ItemDifficulty,
)
from crowdppl.models.single_label.hierarchical.paun_item_difficulty import (
    PaunItemDifficulty as PaunItemDifficulty,
)
from crowdppl.models.single_label.hierarchical.logistic_random_effects import (
    LogisticRandomEffects as LogisticRandomEffects,
)
from crowdppl.models.single_label.hierarchical.community_bcc import CommunityBCC as CommunityBCC
from crowdppl.models.single_label.hierarchical.latent_regression import (
    LatentRegression as LatentRegression,
)
from crowdppl.models.single_label.ordinal import Ordinal as Ordinal
from crowdppl.models.single_label.near_miss import NearMiss as NearMiss
from crowdppl.models.single_label.correlated_workers import CorrelatedWorkers as CorrelatedWorkers
from crowdppl.models.default.calibrated import Calibrated as Calibrated
from crowdppl.models.default.calibrated_one_coin import CalibratedOneCoin as CalibratedOneCoin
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
from crowdppl.models.partial_label.latent_truth import LatentTruth as LatentTruth
from crowdppl.models.partial_label.latent_truth import PLEM as PLEM
from crowdppl.models.partial_label.pl_svm import PLSVM as PLSVM
from crowdppl.models.partial_label.m3pl import M3PL as M3PL
from crowdppl.models.partial_label.pl_knn import PLKNN as PLKNN
from crowdppl.models.partial_label.clpl import CLPL as CLPL
from crowdppl.models.partial_label.cord import CORD as CORD
from crowdppl.models.partial_label.pl_leaf import PLLEAF as PLLEAF
from crowdppl.models.partial_label.pl_ecoc import PLECOC as PLECOC
from crowdppl.models.partial_label.paloc import PALOC as PALOC
from crowdppl.models.partial_label.ipal import IPAL as IPAL
from crowdppl.models.partial_label.pl_stack import PLStack as PLStack
from crowdppl.models.distribution.ldl_kqa import LDLKQA as LDLKQA
from crowdppl.models.distribution.sa_bfgs import SABFGS as SABFGS
from crowdppl.models.distribution.sa_iis import SAIIS as SAIIS
from crowdppl.models.distribution.aa_knn import AAKNN as AAKNN
from crowdppl.models.distribution.pt_bayes import PTBayes as PTBayes
from crowdppl.models.distribution.cpnn import CPNN as CPNN
from crowdppl.models.distribution.ldllc import LDLLC as LDLLC
from crowdppl.models.distribution.dirichlet_regression import (
    DirichletRegression as DirichletRegression,
)
from crowdppl.models.distribution.ldl_stack import LDLStack as LDLStack
from crowdppl.models.with_features.raykar import Raykar as Raykar
from crowdppl.models.with_features.avnc import AVNC as AVNC
from crowdppl.models.with_features.fa_method import FAMethod as FAMethod
from crowdppl.models.with_features.calibrated_features import (
    CalibratedFeatures as CalibratedFeatures,
)
from crowdppl.models.comparison.win_rate import WinRate as WinRate
from crowdppl.models.comparison.bradley_terry import BradleyTerry as BradleyTerry
from crowdppl.models.comparison.thurstone import Thurstone as Thurstone
from crowdppl.models.comparison.davidson import Davidson as Davidson
from crowdppl.models.comparison.crowd_bt import CrowdBT as CrowdBT
from crowdppl.models.comparison.noisy_bt import NoisyBT as NoisyBT
from crowdppl.models.comparison.plackett_luce import PlackettLuce as PlackettLuce
from crowdppl.models.comparison.calibrated_comparisons import (
    CalibratedComparisons as CalibratedComparisons,
)
from crowdppl.models.rating.averages import Mean as Mean
from crowdppl.models.rating.averages import Median as Median
from crowdppl.models.rating.weighted import P913 as P913
from crowdppl.models.rating.weighted import CATD as CATD
from crowdppl.models.rating.congeneric import Congeneric as Congeneric
from crowdppl.models.rating.grades import GradedResponse as GradedResponse
from crowdppl.models.rating.grades import ManyFacetRasch as ManyFacetRasch
from crowdppl.models.rating.calibrated import CalibratedRatings as CalibratedRatings
