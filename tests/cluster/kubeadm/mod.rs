//! The control plane that kubeadm wrote.
