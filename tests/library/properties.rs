use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::calls::{Expected, Pair};
use crate::support::{Options, inputs, oracle, sampling_step};

fn awkward_values(pair: Pair) -> impl Strategy<Value = Vec<u64>> {
    let value = prop_oneof![
        6 => select(inputs::ordinary(pair.from, 64)),
        1 => select(inputs::specials(pair)),
        1 => any::<u64>().prop_map(move |bits| bits & (oracle::sign(pair.from) << 1).wrapping_sub(1)),
    ];
    // Runs, so that some blocks are all of one kind.
    let run = (value, 1..24usize).prop_map(|(bits, len)| vec![bits; len]);
    prop::collection::vec(run, 0..24).prop_map(|runs| runs.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500 / sampling_step() as u32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_call_on_any_backend_matches_the_oracle(
        (pair, inputs) in select(Pair::every().collect::<Vec<_>>()).prop_flat_map(|pair| (Just(pair), awkward_values(pair))),
        options in prop_oneof![Just(Options::default()), select(Options::all().collect::<Vec<_>>())],
        call: Index,
    ) {
        let call = *call.get(&pair.calls().collect::<Vec<_>>());
        Expected::by_oracle(pair, options, &inputs).check_on_every_backend([call], inputs.len());
    }
}
