//! The errors of a mixture of multivariate normals.
//!
//! The information is what the rows would hold if their components were known, less what is missing because
//! they are not (Louis 1982). In a [`Frame`] the first is the identity, and only rows in doubt add to the second.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::em::{Cloud, Clusters, Frame, moved};
use crate::design::panel::{ROWS, Strip};
use crate::design::products::add_cross_products;
use crate::error::Result;
use crate::fit::Moments;
use crate::math::linalg::{Matrix, packed};
use crate::math::simd::LANES;
use crate::math::whitening::Batch;
use crate::model::pairs;
use crate::parallel::Control;
use crate::vectorized;

/// A row is in doubt between two components if the product of their shares of it is more than this.
const DOUBT: f64 = 1e-10;
/// The steps, at most, and the relative precision of the search for the greatest missing share.
const POWER_STEPS: usize = 40;
const POWER_PRECISION: f64 = 1e-3;

/// The coordinates that a component of so many columns has.
pub(super) fn coordinates(columns: usize) -> usize {
    1 + columns + packed(columns, 0)
}

/// The rows that are in doubt between two components, each with its weight times their shares.
pub(super) struct Doubt {
    pair: [usize; 2],
    rows: Vec<(usize, f64)>,
}

/// For each pair of components that have some.
pub(super) fn doubts(cloud: &Cloud, memberships: &[Vec<f64>]) -> Vec<Doubt> {
    let between = |(k, l): (usize, usize)| {
        let product = |row: usize| memberships[k][row] * memberships[l][row];
        let rows = (0..cloud.len()).filter(|&row| product(row) > DOUBT * cloud.weight(row).powi(2));
        Doubt { pair: [k, l], rows: rows.map(|row| (row, product(row) / cloud.weight(row))).collect() }
    };
    pairs(memberships.len()).map(between).filter(|doubt| !doubt.rows.is_empty()).collect()
}

/// Sets `scores` to a component's, in its frame, at a block of `rows`, each times the root of its weight.
fn write_scores(
    cloud: &Cloud,
    own: &Moments,
    whiten: impl Fn(&[Batch], &mut [Batch]),
    rows: &[(usize, f64)],
    scores: &mut [Strip],
) {
    let size = own.mean.len();
    let (mut centred, mut white, mut roots) = (Batch::padded(size), Batch::padded(size), Batch::ZERO);
    for (k, rows) in rows.chunks(Batch::ROWS).enumerate() {
        roots.values_mut().fill(0.0);
        for (at, &(row, weight)) in rows.iter().enumerate() {
            roots.values_mut()[at] = (weight / own.rows).sqrt();
            (0..size).for_each(|c| centred[c].values_mut()[at] = cloud.columns[c][row] - own.mean[c]);
        }
        whiten(&centred, &mut white);
        vectorized!(_ => for (at, &root) in roots.values().iter().enumerate() {
            let (z, row) = (|c: usize| white[c].values()[at], k * Batch::ROWS + at);
            scores[0][row] = root;
            for i in 0..size {
                let products = &mut scores[1 + size + packed(i, 0)..][..=i];
                (0..i).for_each(|j| products[j][row] = root * z(i) * z(j));
                products[i][row] = root * (z(i) * z(i) - 1.0) * FRAC_1_SQRT_2;
                scores[1 + i][row] = root * z(i);
            }
        });
    }
}

/// The observed information in the frame of `clusters`, which are a fixed point of EM.
pub(super) fn information(
    cloud: &Cloud,
    clusters: &Clusters,
    doubts: &[Doubt],
    control: &Control,
) -> Result<Matrix> {
    let each = coordinates(cloud.columns.len());
    let whitenings: Vec<_> =
        clusters.iter().map(|own| own.whitening().expect("they have taken a step")).collect();
    let missing = |strips: &mut Vec<Strip>, k: usize, control: &Control| {
        let (mut sums, places) = (Matrix::zeros(2 * each), Vec::from_iter(0..2 * each));
        for rows in doubts[k].rows.chunks(ROWS) {
            for (own, scores) in doubts[k].pair.into_iter().zip(strips.chunks_mut(each)) {
                write_scores(cloud, &clusters[own], |x, z| whitenings[own].whiten(x, z), rows, scores);
            }
            add_cross_products(strips, &places, rows.len().div_ceil(LANES), &mut sums);
            control.check()?;
        }
        Ok(sums)
    };
    let nanos =
        doubts.iter().map(|doubt| doubt.rows.len()).sum::<usize>() as f64 * 0.06 * (each * each) as f64;
    let mut information = Matrix::identity(clusters.len() * each);
    for (doubt, sums) in
        doubts.iter().zip(control.map(doubts.len(), nanos, || Strip::zeros(2 * each), missing)?)
    {
        let place = |a: usize| doubt.pair[a / each] * each + a % each;
        for (a, b) in (0..2 * each).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            // What is missing is the square of the difference between the two components' scores.
            information[(place(a), place(b))] -=
                if a / each == b / each { sums[(a, b)] } else { -sums[(a, b)] };
        }
    }
    Ok(information.mirrored())
}

/// How a component's rows, means, sigmas and correlations change along the coordinates of its frame.
fn jacobian(own: &Moments) -> Matrix {
    let (size, mut jacobian) = (own.mean.len(), Matrix::zeros(coordinates(own.mean.len())));
    let (lower, sigmas, root) =
        (own.whitening().expect("they have taken a step").lower, own.sigmas(), own.rows.sqrt());
    let l = Matrix::from_fn(size, |i, a| lower[(i, a)] / sigmas[i]);
    // The change in a covariance, in units of its two sigmas.
    let changes = |i: usize, j: usize| -> Vec<f64> {
        let along = |(a, b): (usize, usize)| match a == b {
            true => SQRT_2 * l[(i, a)] * l[(j, a)] / root,
            false => (l[(i, a)] * l[(j, b)] + l[(i, b)] * l[(j, a)]) / root,
        };
        (0..size).flat_map(|a| (0..=a).map(move |b| (a, b))).map(along).collect()
    };
    let variances = Vec::from_iter((0..size).map(|i| changes(i, i)));
    let mut set = |row: usize, from: usize, entries: &mut dyn Iterator<Item = f64>| {
        jacobian[row][from..].iter_mut().zip(entries).for_each(|(to, entry)| *to = entry);
    };
    set(0, 0, &mut [root].into_iter());
    for i in 0..size {
        set(1 + i, 1, &mut lower[i].iter().map(|entry| entry / root));
        set(1 + size + i, 1 + size, &mut variances[i].iter().map(|change| sigmas[i] * change / 2.0));
    }
    for (place, ((i, j), r)) in pairs(size).zip(own.correlations()).enumerate() {
        let entry = |(e, change): (usize, f64)| change - r * (variances[i][e] + variances[j][e]) / 2.0;
        set(1 + 2 * size + place, 1 + size, &mut changes(i, j).into_iter().enumerate().map(entry));
    }
    jacobian
}

/// The covariance of each component's rows, means, sigmas and correlations, from that `in_frame`.
pub(super) fn out_of_frame(clusters: &Clusters, mut in_frame: Matrix) -> Matrix {
    let jacobians: Vec<Matrix> = clusters.iter().map(jacobian).collect();
    let each = Vec::from_iter(0..jacobians[0].size);
    for (k, l) in (0..clusters.len()).flat_map(|k| (0..=k).map(move |l| (k, l))) {
        let at = |i: usize, j: usize| (k * each.len() + i, l * each.len() + j);
        let block = Matrix::from_fn(each.len(), |i, j| in_frame[at(i, j)]);
        let block = jacobians[k].times(&block).times(&jacobians[l].transposed());
        each.iter().for_each(|&i| each.iter().for_each(|&j| in_frame[at(i, j)] = block[(i, j)]));
    }
    in_frame.mirrored()
}

/// The greatest share of the information that is missing in any direction. It is the rate at which EM returns
/// to `clusters` from nearby, so it takes no matrix to find. At a maximum it is below 1.
pub(super) fn greatest_missing_share(cloud: &Cloud, clusters: &Clusters, control: &Control) -> Result<f64> {
    let Some((frame, still)) = Frame::at(clusters).zip(cloud.step(clusters, control)?) else {
        return Ok(f64::NAN);
    };
    // To begin with, each component moves toward the next, and by an amount of its own.
    let mut change = clusters.clone();
    change.rotate_left(1);
    change = moved(&change, -1.0, clusters);
    change.iter_mut().enumerate().for_each(|(k, own)| own.rows += clusters[k].rows * k as f64);
    let mut share = 0.0;
    for _ in 0..POWER_STEPS {
        // A hundredth of an error is far above rounding, and still in a straight line.
        let nudged = moved(clusters, 0.01 / frame.squared_length(&change).sqrt(), &change);
        let Some(back) = cloud.step(&nudged, control)? else { return Ok(f64::NAN) };
        change = moved(&back.clusters, -1.0, &still.clusters);
        let before = std::mem::replace(&mut share, frame.squared_length(&change).sqrt() / 0.01);
        if share < 1e-6 || (share - before).abs() < POWER_PRECISION * share.min(1.0 - share) {
            break;
        }
    }
    Ok(share)
}
