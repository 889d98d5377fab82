"""Steps of project.yml. Run each as `python -m scripts.NAME`."""
