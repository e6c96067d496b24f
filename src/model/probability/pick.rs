//! Each row's entry in a list, by the code of its level.

use crate::expr::{Call, Derivatives, Expr, Function};
use crate::math::simd::LANES;

/// Its operands are a key, the codes in rising order, and a value for each. Any other key gives NaN.
static PICK: Function = Function { run, derivatives, outputs: 1, nanos: 5.0 };

fn run(call: &mut Call) {
    let count = call.arity() / 2;
    for v in 0..call.vectors() {
        let (keys, mut picked) = (call.read(0, v), [f64::NAN; LANES]);
        for lane in 0..LANES {
            let (key, operand) =
                (keys[lane], |k: usize| call.operand(k)[if call.is_uniform(k) { 0 } else { v }][lane]);
            // Codes are often consecutive, and otherwise are bisected.
            let mut place = ((key - operand(1)) as usize).min(count - 1);
            if operand(1 + place) != key {
                let mut size = count;
                place = 0;
                while size > 1 {
                    place += if operand(1 + place + size / 2) <= key { size / 2 } else { 0 };
                    size -= size / 2;
                }
            }
            if operand(1 + place) == key {
                picked[lane] = operand(1 + count + place);
            }
        }
        call.result(0)[v] = picked;
    }
}

fn derivatives<'g>(args: &[Expr<'g>], value: Expr<'g>) -> Derivatives<'g> {
    let codes = &args[1..=args.len() / 2];
    let none = std::iter::repeat_n(value.number(0.0), 1 + codes.len());
    Derivatives {
        first: none.chain(codes.iter().map(|&code| args[0].equals(code))).collect(),
        second: Vec::new(),
    }
}

/// `args` are as for [`PICK`].
pub(super) fn pick<'g>(args: &[Expr<'g>]) -> Expr<'g> {
    let (keys, values) = args.split_at(1 + args.len() / 2);
    // Only by way of its reciprocal can a `df` reach infinity with finite derivatives.
    if values.iter().any(|value| value.is_recip()) {
        let inverted = keys.iter().copied().chain(values.iter().map(|value| value.recip()));
        return args[0].graph.call(&PICK, &inverted.collect::<Vec<_>>()).recip();
    }
    args[0].graph.call(&PICK, args)
}
