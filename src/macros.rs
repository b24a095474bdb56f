//! The macros in which the engine writes its loops.

/// Runs `$body` for each `$index` below `$count`, with no loop for the compiler to unroll.
#[cfg(any(hand_written, feature = "ggml"))]
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index, $count, $body, 0 1 2 3)
    };
    ($index:ident, $count:expr, $body:expr, $($value:literal)*) => {{$(
        if const { $value < $count } {
            let $index: usize = $value;
            $body;
        }
    )*}};
}

/// Runs `$body` in a function of its own that is compiled with the features of `$lanes`.
#[cfg(hand_written)]
macro_rules! enter {
    ($lanes:expr, $argument:expr, |$name:ident| $body:expr) => {
        $lanes.enter(
            $argument,
            (),
            (),
            (),
            #[inline(always)]
            |$name, (), (), ()| $body,
        )
    };
}

/// Runs safe code that the compiler vectorises well, compiled for a backend. It must neither call
/// anything nor be able to panic.
macro_rules! vectorised {
    ($backend:expr, $body:expr) => {
        $backend.vectorised(
            #[inline(always)]
            move || $body,
        )
    };
}
