"""Test hosts in namespaces with no uplink, and a hand inside a guest to reach for them."""
