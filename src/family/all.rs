//! The registry of families.

use std::sync::LazyLock;

use super::exponential::Pace;
use super::shifted::Shifted;
use super::*;

static ALL: &[&dyn Family] = &[
    &bernoulli::Bernoulli,
    &beta::Beta,
    &beta_binomial::BetaBinomial,
    &binomial::Binomial,
    &cauchy::Cauchy,
    &chi_squared::ChiSquared,
    &exponential::Exponential(Pace::Rate),
    &exponential::Exponential(Pace::Scale),
    &gamma::Gamma(Pace::Rate),
    &gamma::Gamma(Pace::Scale),
    &gen_pareto::GenPareto,
    &gev::Gev,
    &gumbel::Gumbel,
    &inverse_gaussian::InverseGaussian,
    &laplace::Laplace,
    &log_logistic::LogLogistic,
    &log_normal::LogNormal,
    &logistic::Logistic,
    &negative_binomial::NegativeBinomial,
    &normal::Normal,
    &poisson::Poisson,
    &skew_normal::SkewNormal,
    &student_t::StudentT,
    &uniform::Uniform,
    &von_mises::VonMises,
    &weibull::Weibull,
];

static ALL_SHIFTED: LazyLock<Vec<Shifted>> =
    LazyLock::new(|| ALL.iter().copied().map(Shifted::new).collect());

pub fn find(name: &str) -> Option<&'static dyn Family> {
    let plain = name.strip_suffix(SHIFTED);
    let place = ALL.iter().position(|family| family.name() == plain.unwrap_or(name))?;
    Some(if plain.is_some() { &ALL_SHIFTED[place] } else { ALL[place] })
}

#[cfg(test)]
pub(super) fn every() -> impl Iterator<Item = &'static dyn Family> {
    ALL.iter().copied().chain(ALL_SHIFTED.iter().map(|family| family as &dyn Family))
}
