//! Every backend against the oracle, over pair, option, call and byte order.

use lanecast::Backend;

use crate::support::calls::{Call, Expected, Pair};
use crate::support::{Options, inputs, sampling_step};

/// An emulator has time for one pair of each loop.
fn pairs() -> Vec<Pair> {
    if sampling_step() == 1 { Pair::every().collect() } else { Pair::all().collect() }
}

fn sweep(options: impl Iterator<Item = Options>) {
    let options: Vec<_> = options.collect();
    for pair in pairs() {
        let inputs = inputs::sweep(pair);
        for &options in &options {
            let expected = Expected::by_oracle(pair, options, &inputs);
            expected.check_on_every_backend([Call::Convert, Call::WithReport], inputs.len());
        }
    }
}

#[test]
fn all_16_bit_inputs_and_rounding_boundaries_with_ieee_overflow() {
    sweep(Options::covering().take(4));
}

#[test]
fn all_16_bit_inputs_and_rounding_boundaries_with_saturation() {
    sweep(Options::covering().skip(4));
}

fn every_call(options: impl Iterator<Item = Options>) {
    for options in options {
        for pair in pairs() {
            let inputs = [inputs::specials(pair), inputs::mixed(pair, 300)].concat();
            Expected::by_oracle(pair, options, &inputs)
                .check_on_every_backend(pair.calls(), inputs.len());
        }
    }
}

#[test]
fn every_call_under_every_option() {
    every_call(Options::all().step_by(sampling_step().min(5)));
}

/// Shortcuts decide for a whole block, so each kind of special value has to turn up alone.
fn one_special_at_each_position() {
    const LEN: usize = 100;
    for pair in Pair::all() {
        let ordinary = inputs::ordinary(pair.from, LEN);
        for options in Options::covering().step_by(7) {
            let oracle = |bits| crate::support::oracle::convert(pair, options, bits);
            let known: Vec<_> = ordinary.iter().map(|&bits| oracle(bits)).collect();
            for (turn, special) in inputs::specials(pair).into_iter().enumerate() {
                let outcome = oracle(special);
                for position in (turn % sampling_step()..LEN).step_by(sampling_step()) {
                    let (mut inputs, mut outcomes) = (ordinary.clone(), known.clone());
                    (inputs[position], outcomes[position]) = (special, outcome);
                    let expected = Expected::new(pair, options, &inputs, outcomes);
                    expected.check_on_every_backend([Call::Convert, Call::WithReport], LEN);
                }
            }
        }
    }
}

#[test]
fn one_special_value_among_ordinary_ones() {
    one_special_at_each_position();
}

#[test]
#[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
fn nothing_changes_while_the_cpu_flushes_subnormals() {
    crate::support::flush::while_flushing(|| {
        every_call(Options::covering());
        one_special_at_each_position();
        sweep(Options::covering().step_by(6));
        crate::reference::check_traps();
    });
}

#[test]
fn narrowing_in_place_at_lengths_around_its_steps() {
    for pair in Pair::all().filter(|pair| pair.calls().any(|call| call == Call::InPlace)) {
        let expected = Expected::by_oracle(pair, Options::default(), &inputs::mixed(pair, 1009));
        for count in
            (3..15).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1, 3 << power])
        {
            expected.check(Call::InPlace, expected.options.on(Backend::best()), count);
        }
    }
}
