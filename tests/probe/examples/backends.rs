//! Prints the backends that a user's program gets.

fn main() {
    let names: Vec<&str> = lanecast::Backend::available().map(|backend| backend.name()).collect();
    println!("{}", names.join(" "));
}
