"""What was used, wasted and waited for, by any key and period."""
