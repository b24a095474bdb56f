//! Names the shared library, so that a program does not record the path that it was linked from.

fn main() {
    let name = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => "-install_name,@rpath/liblanecast.dylib",
        Ok("linux" | "android" | "freebsd") => "-soname,liblanecast.so",
        _ => return,
    };
    println!("cargo::rustc-link-arg-cdylib=-Wl,{name}");
}
