//! Runs the tests of a shared endpoint once for each route.

/// `run` is given each test's function and a way. The user has `Way` in scope.
#[macro_export]
macro_rules! over_each_route {
    ($run:ident: $($test:ident),* $(,)?) => {
        $crate::over_each_route!(@ $run, over_shm, shm, $($test),*);
        $crate::over_each_route!(@ $run, over_udp, udp, $($test),*);
        $crate::over_each_route!(@ $run, over_tcp, tcp, $($test),*);
        $crate::over_each_route!(@ $run, to_itself, own, $($test),*);
    };
    (@ $run:ident, $module:ident, $way:ident, $($test:ident),*) => {
        mod $module {
            $(#[test] fn $test() { super::$run(super::$test, super::Way::$way()) })*
        }
    };
}
