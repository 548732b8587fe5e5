//! `healhost bench`: how fast this host starts VMs and verifies patches.

pub mod report;
