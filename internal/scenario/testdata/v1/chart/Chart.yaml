apiVersion: v2
name: sample
version: 0.1.0
