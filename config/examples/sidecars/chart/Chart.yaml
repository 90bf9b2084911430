apiVersion: v2
name: orders
description: An application with a dapr sidecar, a migration Job and its own Azure identity
version: 0.1.0
