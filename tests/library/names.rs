use std::fmt::{Debug, Display};
use std::str::FromStr;

use lanecast::{Dtype, Error, ErrorKind, NanPolicy, Rounding, ScaleRule};

use crate::errors::assert_refused;
use crate::support::{POLICIES, ROUNDINGS};

/// The message must list what the `values` print as.
fn check<T: FromStr<Err = Error> + Display + Debug + PartialEq>(
    values: &[T],
    kind: ErrorKind,
    message: &str,
) {
    for value in values {
        assert_eq!(value.to_string().parse().as_ref(), Ok(value));
        assert_eq!(value.to_string().to_uppercase().parse().as_ref(), Ok(value));
    }
    assert!(message.ends_with(&Vec::from_iter(values.iter().map(T::to_string)).join(" ")));
    assert_refused("other".parse::<T>(), kind, message);
}

#[test]
fn options_parse_from_what_they_print() {
    let message =
        "unknown rounding; the names are: nearest-even toward-zero toward-positive toward-negative";
    check::<Rounding>(&ROUNDINGS, ErrorKind::UnknownRounding, message);
    let message =
        "unknown NaN policy; the names are: propagate canonical paddle onnx-runtime eigen cuda";
    check::<NanPolicy>(&POLICIES, ErrorKind::UnknownNanPolicy, message);
    let message = "unknown scale rule; the names are: ocp round-up search";
    check(
        &[ScaleRule::Ocp, ScaleRule::RoundUp, ScaleRule::Search],
        ErrorKind::UnknownScaleRule,
        message,
    );
    assert_eq!("max".parse(), Ok(ScaleRule::Ocp));
}

#[test]
fn types_go_by_the_names_of_other_tools_too() {
    for (dtype, names) in [
        (Dtype::Bf16, "bf16 BF16 bfloat16 torch.bfloat16 bfloat"),
        (Dtype::F16, "f16 float16 fp16 half"),
        (Dtype::F32, "f32 torch.float32 FP32 single"),
        (Dtype::F64, "f64 float64 fp64 double"),
        (Dtype::F8E4M3, "f8e4m3 F8_E4M3 float8_e4m3fn e4m3 e4m3fn"),
        (Dtype::F8E5M2Fnuz, "f8e5m2fnuz torch.float8_e5m2fnuz e5m2fnuz"),
    ] {
        assert!(names.starts_with(&format!("{dtype} ")));
        names.split(' ').for_each(|name| assert_eq!(name.parse(), Ok(dtype), "{name}"));
    }
    for ambiguous in ["float", "fp8", "f8", "f4", "float8_e4m3", ""] {
        assert_eq!(ambiguous.parse::<Dtype>().unwrap_err().kind(), ErrorKind::UnknownDtype);
    }
}
