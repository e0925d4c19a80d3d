from densel.base.subset_estimator import SubsetEstimator as SubsetEstimator
from densel.density.ga import DensityGA as DensityGA
from densel.density.greedy import DensityGreedy as DensityGreedy
from densel.density.hellinger import hellinger_matrix as hellinger_matrix
from densel.evaluation.comparison import evaluate as evaluate
from densel.evaluation.result import Evaluation as Evaluation
from densel.evaluation.size_search import smallest_size as smallest_size
from densel.ishibuchi.ga import InstanceFeatureGA as InstanceFeatureGA
from densel.model_selection.representative_split import RepresentativeSplit as RepresentativeSplit
from densel.neighbours.cnn import CNN as CNN
from densel.neighbours.drop3 import DROP3 as DROP3
from densel.neighbours.enn import ENN as ENN
from densel.neighbours.fcnn import FCNN as FCNN
from densel.neighbours.icf import ICF as ICF
from densel.neighbours.ldis import LDIS as LDIS
from densel.neighbours.lsbo import LSBo as LSBo
from densel.neighbours.lssm import LSSm as LSSm
from densel.registry import all_samplers as all_samplers
from densel.representative.sampler import RepresentativeSampler as RepresentativeSampler
from densel.stratified.sampler import StratifiedSampler as StratifiedSampler
from densel.wrappers.chc import CHC as CHC
from densel.wrappers.ga import WrapperGA as WrapperGA
from densel.wrappers.rmhc import RMHC as RMHC

__version__: str
