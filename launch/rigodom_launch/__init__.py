"""What rigodom's launch files share."""
