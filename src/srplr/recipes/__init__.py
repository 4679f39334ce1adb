"""What each named model is made of, and how it is fitted, updated and saved."""

from srplr.recipes.book import RECIPES, Recipe, applicable, register_recipe, settings_for

__all__ = ["RECIPES", "Recipe", "applicable", "register_recipe", "settings_for"]
