use lanecast::{Bf16, F8E4M3, F16};
use serde::{Deserialize, Serialize};
use serde_test::{Configure, Token, assert_tokens};

use crate::support::all_halves;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
struct One(#[serde(with = "lanecast::serde_number")] F16);

#[test]
fn every_value_survives_json() {
    #[derive(Serialize, Deserialize)]
    struct Both(One, #[serde(with = "lanecast::serde_number")] Option<Bf16>);

    for bits in all_halves() {
        let (half, brain) = (F16::from_bits(bits), Bf16::from_bits(bits));
        let json = serde_json::to_string(&Both(One(half), Some(brain))).unwrap();
        let Both(One(a), b) = serde_json::from_str(&json).unwrap();
        assert_eq!(a.to_bits(), if half.is_nan() { F16::NAN } else { half }.to_bits(), "{json}");
        assert_eq!(
            b.unwrap().to_bits(),
            if brain.is_nan() { Bf16::NAN } else { brain }.to_bits(),
            "{json}"
        );
    }
}

#[test]
fn numbers_are_rounded_once() {
    let read = |json| {
        serde_json::from_str(json)
            .map(|One(value)| value.to_f32())
            .map_err(|error| error.to_string())
    };
    assert_eq!([read("3"), read("-3"), read("\"2.5\"")], [Ok(3.0), Ok(-3.0), Ok(2.5)]);
    assert_eq!([read("2049"), read("2049.00000001")], [Ok(2048.0), Ok(2050.0)]);
    for json in ["null", "[1]", "\"1,5\"", "true"] {
        assert!(read(json).unwrap_err().contains("expected a number"));
    }
}

#[test]
#[cfg(feature = "alloc")]
fn containers_hold_numbers() {
    #[derive(Serialize, Deserialize)]
    struct Fields(
        #[serde(with = "lanecast::serde_number")] Vec<F16>,
        #[serde(with = "lanecast::serde_number")] Box<[[F8E4M3; 2]]>,
        #[serde(with = "lanecast::serde_number")] Option<Vec<Bf16>>,
    );

    let fields: Fields = serde_json::from_str("[[1, 2, 3], [[0.5, 449]], null]").unwrap();
    assert_eq!(fields.0, [1, 2, 3].map(F16::from_int));
    assert_eq!(serde_json::to_string(&fields).unwrap(), "[[1.0,2.0,3.0],[[0.5,448.0]],null]");
    for wrong in ["[[], [[1]], null]", "[[], [[1, 2, 3]], null]"] {
        assert!(serde_json::from_str::<Fields>(wrong).is_err());
    }
}

#[test]
fn a_binary_format_always_gets_an_f32() {
    assert_tokens(&One(F16::NEG_INFINITY).compact(), &[Token::F32(f32::NEG_INFINITY)]);
    assert_tokens(&One(F16::NEG_INFINITY).readable(), &[Token::Str("-inf")]);
}
