//! The exact test of a binomial proportion.

use crate::math::special::{beta_isf, beta_ppf, binomial_cdf, binomial_logpmf, binomial_sf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alternative {
    TwoSided,
    Less,
    Greater,
}

/// The p-value of `k` in `n`. Two-sided, it is the mass of all outcomes no likelier than `k`.
pub fn binomtest(k: f64, n: f64, p: f64, alternative: Alternative) -> f64 {
    let at_most = |k: f64| {
        if k < 0.0 {
            0.0
        } else if k >= n {
            1.0
        } else {
            binomial_cdf(k, n, p)
        }
    };
    let at_least = |k: f64| {
        if k <= 0.0 {
            1.0
        } else if k > n {
            0.0
        } else {
            binomial_sf(k - 1.0, n, p)
        }
    };
    match alternative {
        Alternative::Less => return at_most(k),
        Alternative::Greater => return at_least(k),
        Alternative::TwoSided if k == n * p => return 1.0,
        Alternative::TwoSided => {}
    }
    // Outcomes that tie with `k` but for rounding count as no likelier.
    let height = binomial_logpmf(k, n, p) + 1e-10;
    // On the far side of the mean, halve the stretch between a likelier outcome and one that is not.
    let (mut likelier, mut rarer) =
        if k < n * p { ((n * p).ceil() - 1.0, n + 1.0) } else { ((n * p).floor() + 1.0, -1.0) };
    loop {
        let middle = likelier.midpoint(rarer).floor();
        if middle == likelier || middle == rarer {
            break;
        }
        *(if binomial_logpmf(middle, n, p) <= height { &mut rarer } else { &mut likelier }) = middle;
    }
    (at_most(k.min(rarer)) + at_least(k.max(rarer))).min(1.0)
}

/// The exact interval of Clopper and Pearson (1934). `tails` is what it leaves below and above.
pub fn clopper_pearson(k: f64, n: f64, tails: [f64; 2]) -> [f64; 2] {
    [
        if k <= 0.0 || tails[0] == 0.0 { 0.0 } else { beta_ppf(tails[0], k, n - k + 1.0) },
        if k >= n || tails[1] == 0.0 { 1.0 } else { beta_isf(tails[1], k + 1.0, n - k) },
    ]
}
