//! The distribution of a sample, with no model. A row lies in `(low, high]`, or is exact where those
//! are equal. Each function gives values in order, and the share of the population at or below each.

const TURNBULL_STEPS: usize = 1000;

/// Kaplan and Meier's (1958) estimate, in which a row with an infinite `high` is censored at `low`, and
/// any other counts as exact at `high`. Without censoring it is the running share.
pub fn kaplan_meier(low: &[f64], high: &[f64], weights: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let row = |((&low, &high), &weight): ((&f64, &f64), &f64)| {
        if high == f64::INFINITY { [low, weight, 0.0] } else { [high, weight, weight] }
    };
    let mut rows: Vec<_> = low.iter().zip(high).zip(weights).map(row).collect();
    rows.sort_unstable_by(|a, b| b[0].total_cmp(&a[0]));
    let (mut at_risk, mut hazards) = (0.0, Vec::new());
    for tied in rows.chunk_by(|a, b| a[0] == b[0]) {
        let [weight, events] = [1, 2].map(|k| tied.iter().map(|row| row[k]).sum::<f64>());
        at_risk += weight;
        if events != 0.0 && at_risk != 0.0 {
            hazards.push((tied[0][0], events / at_risk));
        }
    }
    let mut surviving = 1.0;
    let step = |(value, hazard): (f64, f64)| {
        surviving *= 1.0 - hazard;
        (value, 1.0 - surviving)
    };
    hazards.into_iter().rev().map(step).unzip()
}

/// Turnbull's (1976) estimate: each row shares its weight among the innermost intervals within its own.
pub fn turnbull(low: &[f64], high: &[f64], weights: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let lows = low.iter().zip(high).map(|(&low, &high)| if low == high { low.next_down() } else { low });
    let up_to = |tops: &[f64], x: f64| tops.partition_point(|&top| top <= x);
    let mut all = high.to_vec();
    all.sort_unstable_by(f64::total_cmp);
    let mut tops: Vec<f64> = lows.clone().filter_map(|low| all.get(up_to(&all, low)).copied()).collect();
    tops.sort_unstable_by(f64::total_cmp);
    tops.dedup();
    let spans: Vec<_> = lows.zip(high).map(|(low, &high)| (up_to(&tops, low), up_to(&tops, high))).collect();
    let (count, total) = (tops.len(), weights.iter().sum::<f64>());
    let mut shares: Vec<f64> = (0..=count).map(|k| k as f64 / count as f64).collect();
    for _ in 0..TURNBULL_STEPS {
        // How the claims on an interval differ from those on the one before.
        let mut changes = vec![0.0; count + 1];
        for (&(start, stop), weight) in spans.iter().zip(weights) {
            let claim = weight / (shares[stop] - shares[start]).max(1e-300);
            changes[start] += claim;
            changes[stop] -= claim;
        }
        let (mut claims, mut before) = (0.0, 0.0);
        for k in 1..=count {
            claims += changes[k - 1];
            let mass = shares[k] - std::mem::replace(&mut before, shares[k]);
            shares[k] = shares[k - 1] + mass * claims / total;
        }
    }
    tops.into_iter().zip(shares.into_iter().skip(1)).filter(|(top, _)| top.is_finite()).unzip()
}
