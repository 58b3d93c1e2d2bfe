//! Node upgrade Plans, against the real scheduler and Job controller. The tests play the kubelets.

mod bad_input;
mod fleet;
mod job;
mod rollout;
