"""One subpackage per delegate, declaring its options, rules, policy and numerics."""
