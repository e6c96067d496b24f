//! Rough quartiles, for starts that outliers must not move.

/// Those of a column, under the product of some others.
pub(super) fn weighted_quartiles<C: AsRef<[f64]>>(
    columns: &[C],
    column: usize,
    weights: &[usize],
) -> [f64; 3] {
    let weight = |row: usize| weights.iter().map(|&c| columns[c].as_ref()[row]).product();
    quartiles(columns[column].as_ref(), (!weights.is_empty()).then_some(&weight))
}

/// Rough quartiles, from evenly spaced rows.
pub(super) fn quartiles(x: &[f64], weight: Option<&dyn Fn(usize) -> f64>) -> [f64; 3] {
    let Some(weight) = weight else {
        let mut kept: smallvec::SmallVec<[f64; 64]> =
            x.iter().step_by(x.len().div_ceil(31 + x.len().min(16_000) / 16)).copied().collect();
        let (n, middle) = (kept.len(), kept.len() / 2);
        let (below, &mut median, above) = kept.select_nth_unstable_by(middle, f64::total_cmp);
        let pick = |side: &mut [f64]| {
            if n < 3 {
                side.first().copied().unwrap_or(median)
            } else {
                *side.select_nth_unstable_by(side.len() / 2, f64::total_cmp).1
            }
        };
        return [pick(below), median, pick(above)];
    };
    let present: Vec<usize> = (0..x.len()).filter(|&row| weight(row) > 0.0).collect();
    let mut kept: Vec<_> = present
        .iter()
        .step_by(present.len().div_ceil(2000).max(1))
        .map(|&row| (x[row], weight(row)))
        .collect();
    kept.sort_by(|a, b| a.0.total_cmp(&b.0));
    let total = kept.iter_mut().fold(0.0, |below, (_, weight)| {
        *weight += below;
        *weight
    });
    [0.25, 0.5, 0.75]
        .map(|level| kept.iter().find(|(_, below)| *below >= level * total).map_or(f64::NAN, |(x, _)| *x))
}
