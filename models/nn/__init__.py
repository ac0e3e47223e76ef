"""The torch modules that training and scoring share."""
