from .base import Model as Model
from .conjugate import ConjugateProgram as ConjugateProgram
from .conjugate import Tables as Tables
from .multi_label.per_tag import PerTag as PerTag
from .program import Program as Program

# A line here puts a model in the catalogue. Its `name` is its class's, in lower case with hyphens.
# isort: off
from .single_label.majority_vote import MajorityVote as MajorityVote
from .single_label.one_coin import OneCoin as OneCoin
from .single_label.spammer_hammer import SpammerHammer as SpammerHammer
from .single_label.two_coin import TwoCoin as TwoCoin
from .single_label.kos import KOS as KOS
from .single_label.dawid_skene import DawidSkene as DawidSkene
from .single_label.multinomial import Multinomial as Multinomial
from .single_label.class_conditional import (
    ClassConditionalDawidSkene as ClassConditionalDawidSkene,
)
from .single_label.hierarchical.dawid_skene import (
    HierarchicalDawidSkene as HierarchicalDawidSkene,
)
from .single_label.mace import MACE as MACE
from .single_label.glad import GLAD as GLAD
from .single_label.minimax_entropy import MinimaxEntropy as MinimaxEntropy
from .single_label.ebcc import EBCC as EBCC
from .single_label.bwa import BWA as BWA
from .single_label.hierarchical.item_difficulty import (
    ItemDifficulty as ItemDifficulty,
)
from .single_label.hierarchical.paun_item_difficulty import (
    PaunItemDifficulty as PaunItemDifficulty,
)
from .single_label.hierarchical.logistic_random_effects import (
    LogisticRandomEffects as LogisticRandomEffects,
)
from .single_label.hierarchical.community_bcc import CommunityBCC as CommunityBCC
from .single_label.hierarchical.latent_regression import (
    LatentRegression as LatentRegression,
)
from .single_label.ordinal import Ordinal as Ordinal
from .single_label.near_miss import NearMiss as NearMiss
from .single_label.correlated_workers import CorrelatedWorkers as CorrelatedWorkers
from .default.calibrated import Calibrated as Calibrated
from .default.calibrated_one_coin import CalibratedOneCoin as CalibratedOneCoin
from .multi_label.tensor_completion import TencSign as TencSign
from .multi_label.tensor_completion import TencVal as TencVal
from .multi_label.tensor_completion import TencEnt as TencEnt
from .multi_label.set_classes import DDS as DDS
from .multi_label.set_classes import PDS as PDS
from .multi_label.tag_tree import NDDS as NDDS
from .multi_label.mlnb import MLNB as MLNB
from .multi_label.tag_mixture import TagMixture as TagMixture
from .multi_label.tag_factor import TagFactor as TagFactor
from .multi_label.calibrated_tags import CalibratedTags as CalibratedTags
from .partial_label.latent_truth import LatentTruth as LatentTruth
from .partial_label.latent_truth import PLEM as PLEM
from .partial_label.pl_svm import PLSVM as PLSVM
from .partial_label.m3pl import M3PL as M3PL
from .partial_label.pl_knn import PLKNN as PLKNN
from .partial_label.clpl import CLPL as CLPL
from .partial_label.cord import CORD as CORD
from .partial_label.pl_leaf import PLLEAF as PLLEAF
from .partial_label.pl_ecoc import PLECOC as PLECOC
from .partial_label.paloc import PALOC as PALOC
from .partial_label.ipal import IPAL as IPAL
from .partial_label.pl_stack import PLStack as PLStack
from .distribution.ldl_kqa import LDLKQA as LDLKQA
from .distribution.sa_bfgs import SABFGS as SABFGS
from .distribution.sa_iis import SAIIS as SAIIS
from .distribution.aa_knn import AAKNN as AAKNN
from .distribution.pt_bayes import PTBayes as PTBayes
from .distribution.cpnn import CPNN as CPNN
from .distribution.ldllc import LDLLC as LDLLC
from .distribution.dirichlet_regression import (
    DirichletRegression as DirichletRegression,
)
from .distribution.ldl_stack import LDLStack as LDLStack
from .with_features.raykar import Raykar as Raykar
from .with_features.avnc import AVNC as AVNC
from .with_features.fa_method import FAMethod as FAMethod
from .with_features.calibrated_features import (
    CalibratedFeatures as CalibratedFeatures,
)
from .comparison.win_rate import WinRate as WinRate
from .comparison.bradley_terry import BradleyTerry as BradleyTerry
from .comparison.thurstone import Thurstone as Thurstone
from .comparison.davidson import Davidson as Davidson
from .comparison.crowd_bt import CrowdBT as CrowdBT
from .comparison.noisy_bt import NoisyBT as NoisyBT
from .comparison.plackett_luce import PlackettLuce as PlackettLuce
from .comparison.calibrated_comparisons import (
    CalibratedComparisons as CalibratedComparisons,
)
from .rating.averages import Mean as Mean
from .rating.averages import Median as Median
from .rating.weighted import P913 as P913
from .rating.weighted import CATD as CATD
from .rating.congeneric import Congeneric as Congeneric
from .rating.grades import GradedResponse as GradedResponse
from .rating.grades import ManyFacetRasch as ManyFacetRasch
from .rating.calibrated import CalibratedRatings as CalibratedRatings
from .open_answer.medoid import Medoid as Medoid
from .open_answer.medoid import WeightedMedoid as WeightedMedoid
from .open_answer.mas import MAS as MAS
from .open_answer.rasa import RASA as RASA
from .open_answer.rover import ROVER as ROVER
from .open_answer.rasa import HRRASA as HRRASA
from .open_answer.calibrated_texts import CalibratedTexts as CalibratedTexts
from .region.matching import BoxVote as BoxVote
from .region.box_detection import BoxDetection as BoxDetection
from .region.mask_votes import MaskVote as MaskVote
from .region.staple import Staple as Staple
from .region.mask_votes import WeightedMasks as WeightedMasks
from .span.token_vote import TokenVote as TokenVote
from .span.hmm_crowd import HMMCrowd as HMMCrowd
from .span.bsc import BSC as BSC
from .span.calibrated import CalibratedSpans as CalibratedSpans
