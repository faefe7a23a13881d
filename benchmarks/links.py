"""The covariance selectors that several benchmarks build."""

from csilab.selectors.covariance.closed_form import PeriodogramCovariance
from csilab.selectors.covariance.designer import PortDesigner
from csilab.selectors.covariance.learned import LearnedCovariance
from csilab.selectors.covariance.selector import CovarianceSelector, TrainedCovarianceSelector


def learned_covariance(system, **keys):
    return TrainedCovarianceSelector(LearnedCovariance(system, **keys), PortDesigner(system))


def periodogram(system):
    return CovarianceSelector(PeriodogramCovariance(system), PortDesigner(system))
